"""Aids for testing ops and models."""

from litejit.testing._check_op import check_op

__all__ = ["check_op"]
