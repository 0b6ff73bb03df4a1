#!lua flags=allow-oom
-- Records how attempts ended and, in the same step, marks each record delivered, marks it dead or
-- schedules its retry.
--
--   args.results  One list for each attempt, in the order of `Result` in ledger/leases.py:
--     lease, leased_at  The name of the lease, and when it was taken.
--     verdict           'delivered', 'dead', 'retry', or 'unreadable' to set the record aside.
--     outcome           The entry for the history. Without it, no attempt is charged.
--     wait              For a retry: how long until the record is due again.
--     hold              After a 429: how long the whole lane should wait.
--     cause             For a dead letter: its cause. For an unreadable record: what is wrong.
--     digest, attempt   The payload's digest and the attempt's number, used for a late success.
--   args.own_queues  The queues that the caller offers to lease from next. See lib/lane.lua.
--
-- Replies with the packed record for each result handled, or nil where the result came too late to
-- count or its record was set aside. A slow batch stops early. One more item follows: 1 if work has
-- fallen due on one of `own_queues`.
--include base lane record waiting incident ending health release

-- Deliveries to a healthy destination do not need these functions, so they are defined on first use.
local defined_disabling
local function disabling()
  defined_disabling = defined_disabling or (function()
--include disabling
    return {note_success = note_success, note_failure = note_failure}
  end)()
  return defined_disabling
end

-- By queue, how many attempts had each duration and each verdict, and how many deliveries ended
-- after each number of attempts.
local metrics = {}

local function record_metrics(record, lane, outcome, verdict)
  local of_queue = metrics[lane.queue]
  if not of_queue then of_queue = {{}, {}, {}}; metrics[lane.queue] = of_queue end
  local durations, verdicts, depths = of_queue[1], of_queue[2], of_queue[3]
  local duration, depth = outcome.duration_ms or 0, tonumber(record.used) or 0
  durations[duration] = (durations[duration] or 0) + 1
  verdicts[verdict] = (verdicts[verdict] or 0) + 1
  if verdict ~= 'retry' then depths[depth] = (depths[depth] or 0) + 1 end
  if outcome.reason and verdict == 'delivered' then count_outcome(lane, outcome.reason) end
end

-- Adds them to the histograms, whose buckets of time are powers of two, and the per-minute counts.
local function save_metrics(queue, durations, verdicts, depths)
  local buckets, sum = {}, 0
  for duration, count in pairs(durations) do
    local bucket = duration > 1 and 2 ^ select(2, math.frexp(duration - 1)) or 1
    buckets[bucket], sum = (buckets[bucket] or 0) + count, sum + duration * count
  end
  for bucket, count in pairs(buckets) do
    increment('stats', string.format('time:%s:%d', queue, bucket), count)
  end
  increment('stats', 'time_sum:' .. queue, sum)
  for depth, count in pairs(depths) do
    increment('stats', string.format('depth:%s:%d', queue, depth), count)
  end
  for verdict, count in pairs(verdicts) do
    count_minute(queue, verdict == 'delivered' and 'delivered' or 'failed', count)
  end
end

local function finish(result)
  local record, lane, lease_valid, token, ref = release_lease(result.lease)
  local outcome, verdict = result.outcome, result.verdict
  if not record then return false end
  if verdict == 'unreadable' then error(result.cause, 0) end
  if lease_valid then
    local failed_before = lane.failed_at
    if outcome then
      record_attempt(record, lane, outcome, result.leased_at)
      update_lane_health(record, lane, result)
      record_metrics(record, lane, outcome, verdict)
    end
    if verdict == 'delivered' then
      mark_ended(record, lane, 'delivered')
    elseif verdict == 'dead' then
      mark_dead(record, lane, result.cause)
    else
      if result.wait then record.due_at = now + result.wait end
      if outcome then outcome.next_retry_at = record.due_at end
      requeue(record, lane)
    end
    if verdict == 'delivered' then
      if lane.failing_since or lane.down then
        disabling().note_success(record.lane, lane, result.leased_at)
      end
    elseif outcome and lane.queue == 'webhooks' then
      disabling().note_failure(record, lane, result, failed_before)
    end
  elseif record.changed_by == token then
    -- This lease's result is already recorded, and the caller is retrying after a lost reply.
    return pack(record)
  elseif verdict == 'delivered' and record.state ~= 'delivered'
    and record.digest == result.digest then
    -- The lease was lost, but the receiver accepted this same payload. Counting the late success
    -- avoids sending it again.
    local in_flight = not remove_from_state_sets(record, lane)
    outcome = outcome or {status_class = 'success'}
    outcome.note = 'answered after its lease had ended'
    append_attempt(record, outcome, result.attempt)
    count_outcome(lane, 'success')
    record_metrics(record, lane, outcome, verdict)
    mark_ended(record, lane, 'delivered', in_flight)
  else
    return false
  end
  record.changed_by = token
  return save_record(record, ref)
end

local reply, results, result = {}, args.results, {}
for i = 1, #results do
  result.lease, result.verdict, result.attempt, result.leased_at, result.digest, result.outcome,
    result.wait, result.hold, result.cause = unpack(results[i], 1, 9)
  reply[i] = or_set_aside(result.lease, finish, result)
  if is_over_decode_budget() then break end
end
for queue, of_queue in pairs(metrics) do save_metrics(queue, unpack(of_queue)) end
local is_own_due = commit_endings(args.own_queues)
reply[#reply + 1] = is_own_due
return reply
