"""What every command needs of the model that it works on: the file, its tensors, its inputs and an interpreter."""
