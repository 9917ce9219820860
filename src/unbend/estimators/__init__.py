"""The scikit-learn estimators, each a short recipe over the stages."""
