"""The function that keeps the `DeadLetters` alarms of a stack true."""
