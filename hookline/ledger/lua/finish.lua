#!lua flags=allow-oom
-- Records how attempts ended, and delivers, re-schedules or buries each in the same step.
-- Replies with each record as it now is, or nil where the result came too late to count.
--include base lane record waiting incident ending health release

local function measure(record, lane, outcome, verdict)
  local duration, bucket = outcome.duration_ms or 0, 1
  while bucket < duration do bucket = bucket * 2 end
  bump('stats', 'time:' .. lane.queue .. ':' .. bucket, 1)
  bump('stats', 'time_sum:' .. lane.queue, duration)
  if verdict ~= 'retry' then bump('stats', 'depth:' .. lane.queue .. ':' .. (record.used or 0), 1) end
  count_minute(lane, verdict == 'delivered' and 'delivered' or 'failed')
  if verdict == 'delivered' and outcome.reason then tally(lane, outcome.reason) end
end

local function finish(result)
  local record, lane, holds = release(result.lease)
  local outcome, verdict = result.outcome, result.verdict
  if not record then return false end
  if holds then
    if outcome then
      spend_attempt(record, lane, outcome)
      observe(record, lane, result)
      measure(record, lane, outcome, verdict)
    end
    if verdict == 'delivered' then
      close(record, lane, 'delivered')
    elseif verdict == 'dead' then
      die(record, lane, result.cause)
    else
      if result.wait then record.due_at = now + result.wait end
      if outcome then outcome.next_retry_at = record.due_at end
      put_back(record, lane)
    end
  elseif record.changed_by == result.lease:match('^[^|]*') then
    return pack(record)
  elseif verdict == 'delivered' and record.state ~= 'delivered' and record.digest == result.digest then
    -- The lease was lost, but the receiver did say yes.
    local in_flight = not detach(record, lane)
    outcome = outcome or {status_class = 'success'}
    outcome.note = 'answered after its lease had ended'
    remember(record, outcome, result.attempt)
    tally(lane, 'success')
    measure(record, lane, outcome, verdict)
    close(record, lane, 'delivered', in_flight)
  else
    return false
  end
  record.changed_by = result.lease:match('^[^|]*')
  return save(record)
end

local reply = {}
for i, result in ipairs(args.results) do
  reply[i] = finish(result)
  if has_run_long() then break end
end
commit_endings()
return reply
