"""Link-prediction models and the Predictor protocol."""
