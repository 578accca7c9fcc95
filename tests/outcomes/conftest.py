import pytest


@pytest.fixture
def coefficient():
    """A model's estimate of one term, and its standard error."""

    def find(model, term, equation=None):
        rows = model.coef().frame.filter(term=term, **({"equation": equation} if equation else {}))
        return rows["estimate"].item(), rows["std_error"].item()

    return find
