"""Fitted estimators and pipelines of scikit-learn, LightGBM, XGBoost and CatBoost."""
