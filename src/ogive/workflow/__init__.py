"""Work on several models: comparison, imputation, sensitivity, reports and records."""

from ogive.workflow.compare import compare
from ogive.workflow.imputation.chained import impute
from ogive.workflow.imputation.supplied import imputed
from ogive.workflow.report import Report
from ogive.workflow.specifications.sensitivity import sensitivity

__all__ = [
    "Report",
    "compare",
    "impute",
    "imputed",
    "sensitivity",
]
