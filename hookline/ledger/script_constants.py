"""Values that both Python and the Lua scripts use."""

#: The average size of a bucket of marks. One that is next to be split holds twice as many, which is
#: still well below the 128 fields that Redis packs tightly.
MARKS_PER_BUCKET = 40
#: About how much of Redis's memory the counts of one source job use.
JOB_BYTES = 450
#: An entry in a job's log of endings is the time of the ending times 4, plus one of these codes.
#: The code 0 is a cancelled entry. Filtered records are counted apart from other discarded ones.
ENDING_CODES = {"delivered": 1, "discarded": 2, "filtered": 3}
