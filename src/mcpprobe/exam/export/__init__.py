"""A bank in the formats of the programs that exams are taken in."""
