"""Jobs built on a trained model: predicting links and writing them back."""
