"""What learners say to their neighbours, and how it gets there."""
