"""From the learners' decisions to what each site predicts, and to the model that is saved."""
