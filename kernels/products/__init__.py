"""The register-tiled products behind every convolution and dense layer."""
