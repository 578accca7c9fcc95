"""From a fit and a quantity to estimates with a covariance, under any design."""
