"""Many runs on one problem: which there are, and spreading them over processes."""
