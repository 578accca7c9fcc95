"""Running a script so that others can repeat it: `ogive run` and `ogive verify`."""
