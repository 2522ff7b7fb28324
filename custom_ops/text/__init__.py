"""Strings, lookup tables and tokenizers: ops of TensorFlow and TensorFlow Text, in Flex or custom form."""
