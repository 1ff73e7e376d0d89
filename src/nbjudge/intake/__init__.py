"""The only maker of attempts: from the server, a download, the exchange or submitted/."""
