"""The trusted side: test cells run here, apart from the student's code."""
