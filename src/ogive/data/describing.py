"""The methods of Data that declare a design and describe the rows under it."""

from ogive.data import designing


class Describing:
    appended: bool = False  # several sources went into the rows

    survey = designing.survey
