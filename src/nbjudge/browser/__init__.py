"""The notebook in a student's browser: JupyterLite, and the page of ours that frames it."""
