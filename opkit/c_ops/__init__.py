"""Ops that are written in C or C++ against LiteRT's `TfLiteRegistration`."""
