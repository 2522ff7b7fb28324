"""What outlasts an invoke: seeds, streams, variables and tables, and how they are saved."""
