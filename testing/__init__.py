"""Aids for testing ops and models."""

from ._assert_matches import assert_matches_peer
from ._check_op import check_op

__all__ = ["assert_matches_peer", "check_op"]
