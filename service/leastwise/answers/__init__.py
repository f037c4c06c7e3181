"""The shapes of answers, and their forms as text and as data frames."""
