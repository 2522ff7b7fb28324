"""`litejit validate` as an assertion."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..tools.inputs.source import GivenInputs
    from ..tools.model_file.model import ModelSource
    from ..tools.validation.report import Validation


def assert_matches_peer(model: "ModelSource", inputs: "GivenInputs" = None, **options: Any) -> "Validation":
    """Run `litejit.validate`, whose options it takes, and raise AssertionError with the report unless it passes."""
    from ..tools.validation.validate import validate

    __tracebackhide__ = True
    report = validate(model, inputs, **options)
    if not report.passed:
        raise AssertionError(str(report))
    return report
