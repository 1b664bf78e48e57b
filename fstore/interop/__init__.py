"""scikit-learn, and the frames that its users hold."""
