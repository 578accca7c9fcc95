"""Work on several models: comparison, imputation, sensitivity, reports and records."""
