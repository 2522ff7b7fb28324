"""The builtin random ops, and the base that all random ops share."""
