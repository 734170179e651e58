"""What MIA raises, beside the errors of robotmem."""

from robotmem.core.errors import RobotMemError


class PlannerError(RobotMemError):
    """The planner's server cannot be reached, refused the request, or gave no whole plan."""
