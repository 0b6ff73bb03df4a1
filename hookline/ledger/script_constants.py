"""Values that both Python and the Lua scripts use. A script names one as `${NAME}`."""

#: The average size of a bucket of marks. One that is next to be split holds twice as many, which is
#: still well below the 128 fields that Redis packs tightly.
MARKS_PER_BUCKET = 40
#: About how much of Redis's memory the counts of one source job use.
JOB_BYTES = 450
#: An entry in a job's log of endings is the time of the ending times 4, plus the ending's code.
#: The code 0 is a cancelled entry. Filtered records are counted apart from other discarded ones.
ENDINGS = ("delivered", "discarded", "filtered")
ENDING_CODES = {ending: code for code, ending in enumerate(ENDINGS, 1)}
#: Due work is stalled once no worker has been seen for this many milliseconds.
WORKER_SILENCE = 300_000
#: How Redis 7.0, and later versions, report that the ACL denied a command inside a script.
ACL_DENIALS = ("The user executing the script", "ACL failure in script")
#: An error that contains one of these is Redis refusing a command, not a fault in the data.
REFUSALS = (*ACL_DENIALS, "NOPERM", "MISCONF", "NOREPLICAS", "READONLY", "OOM ")
#: The error for an archiver whose archive has been replaced.
OTHER_ARCHIVE = "this is no longer the deployment's archive"
