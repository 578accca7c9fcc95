"""Multiple imputation: making completed data sets, and taking those made elsewhere."""
