"""The words that the native loop reads: a plan's steps, and what its threads share."""

# A step is a row of words: its kind, then (function, block, work count, chunks a thread) or (target, flag address),
# and last its weight.
CALL, SPLIT_CALL, JUMP, JUMP_UNLESS, RETURN = range(5)
STEP_WORDS = 6

# What Python and the loop tell each other.
START, BUDGET, NEXT, RAISED = range(4)
UNLIMITED = 1 << 62

# What threads share. The job has the first cache line, each counter its own, and then each thread one.
LINE = 16  # words; two cache lines, since the CPU fetches them in pairs
FUNCTION, BLOCK, COUNT, CHUNKS, THREADS, ACQUIRE, RELEASE, SHARE_JOB, ARGUMENTS = range(9)
PENDING, FAILURE = LINE, LINE + 1
QUIT = 2 * LINE
FIRST_THREAD = 3 * LINE
UNCLAIMED, ASLEEP, LOCK = range(3)
