"""The methods of Data that declare a design and describe the rows under it."""


class Describing:
    pass
