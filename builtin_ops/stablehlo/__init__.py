"""StableHLO ops. They follow LiteRT where it has a kernel, and otherwise the StableHLO specification."""
