"""`litejit generate`: text from a language model, over `CompiledModel`."""
