from kinfill.schemas.base import ProblemFault, Resource


class SpecCheck(Resource):
    """What training with a spec would report about its rules."""

    errors: list[ProblemFault] = []
    """Empty if the rules are valid. Fixing these may reveal others."""
    warnings: list[str] = []
    """About rules that some rows of the dataset break."""
