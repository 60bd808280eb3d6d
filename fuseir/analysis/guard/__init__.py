"""Whether actual inputs fit a fusion, or types in TorchScript's spelling."""
