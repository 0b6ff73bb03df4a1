-- How a delivery ends (dead, delivered or discarded), and how an ended one is restarted. Needs
-- base, lane, record, waiting and incident.
--
-- ORDERING_DEAD names a sorted set that exists while an ordering key has dead letters. It holds
-- their refs, scored by `record.place`. One extra member, the empty string, is scored with the
-- highest place delivered meanwhile. That shows whether a replay would arrive out of order.
local ORDERING_DEAD = 'ordering_dead'

-- Returns the keys of the sorted sets that list this dead letter. A tenant's is in its lane's alone,
-- so nothing that the operator does to dead letters takes it by accident.
local function dead_letter_keys(record)
  if tenant_in(record.lane) then return {key('dead', 'lane:' .. record.lane)} end
  local last = record.attempts and record.attempts[#record.attempts]
  return {
    key('dead'), key('dead', 'lane:' .. record.lane), key('dead', 'incident:' .. record.incident),
    key('dead', 'class:' .. (last and last.status_class or 'none')),
    record.job and key('dead', 'job:' .. record.job),
  }
end

-- Each source job has a log of its endings, oldest first, which outlasts the records themselves.
-- ledger/script_constants.py describes its entries.
local ENDING_CODES = ${ENDING_CODES}

local function ending_of(record) return record.is_filtered and 'filtered' or record.state end

-- Moves a filtered record's count from its state to its ending, or back again with -1.
local function count_as_filtered(record, amount)
  add_to_counter('job:' .. record.job, 'filtered', amount)
  add_to_counter('job:' .. record.job, record.state, -amount)
end

local function log_job_ending(record)
  if record.is_filtered then count_as_filtered(record, 1) end
  local entry = string.format('%d', now * 4 + ENDING_CODES[ending_of(record)])
  if call('RPUSH', key('job_endings', record.job), entry) == 1 then
    call('ZADD', key('jobs'), now, record.job)
  end
end

-- Cancels the entry of a record that is about to change again. Returns false if it has expired.
local function cancel_job_ending(record)
  local log, first = key('job_endings', record.job), record.ended_at * 4
  local low, high = 0, call('LLEN', log)
  while low < high do
    local middle = floor((low + high) / 2)
    if tonumber(call('LINDEX', log, middle)) < first then low = middle + 1 else high = middle end
  end
  local wanted = string.format('%d', first + ENDING_CODES[ending_of(record)])
  while true do
    local entries = call('LRANGE', log, low, low + 63)
    for i, entry in ipairs(entries) do
      if entry == wanted then return call('LSET', log, low + i - 1, string.format('%d', first)) end
    end
    if #entries < 64 or tonumber(entries[64]) > first + 3 then return false end
    low = low + 64
  end
end

-- Removes a record from the sets that list it in its current state, before that state changes.
-- Returns false if an attempt at it is in flight.
local function remove_from_state_sets(record, lane)
  if record.state == 'pending' then return dequeue(record, lane) end
  local ref = ref_of(record)
  if record.state == 'dead' then
    for _, set in ipairs(dead_letter_keys(record)) do call('ZREM', set, ref) end
    if record.ordering_key then
      local dead_key = key(ORDERING_DEAD, ordering_id(record))
      -- The set may be deleted below, so the record keeps this score in case it dies again.
      record.latest_delivered = tonumber(call('ZSCORE', dead_key, ''))
      call('ZREM', dead_key, ref)
      if call('ZCARD', dead_key) == 1 then call('ZREM', dead_key, '') end
    end
    record.cause = nil
  else
    call('ZREM', key('ended'), ref)
    call('ZREM', key('expiring'), ref)
    record.ended_in_flight = nil
    -- A job stops counting an ending when its entry expires. The caller is about to move this
    -- record's count to another state, so the count has to be there.
    if record.job and not cancel_job_ending(record) then
      add_to_counter('job:' .. record.job, ending_of(record), 1)
    end
    if record.job and record.is_filtered then count_as_filtered(record, -1) end
  end
  return true
end

local minute = string.format('minute:%d', floor(now / 60000))

local function count_minute(queue, result, count)
  add_to_counter(minute, queue .. ':' .. result, count)
end

-- Call this only if `outcome_routes` is set. The functions are defined on first use.
local defined_outcomes
local function outcomes()
  defined_outcomes = defined_outcomes or (function()
--include outcomes
  end)()
  return defined_outcomes
end

-- Dead letters are scored in microseconds, and no two scores are equal, so that a score can serve
-- as a pagination cursor.
local last_death

-- Makes the record a dead letter, and unblocks the next record with its ordering key.
local function mark_dead(record, lane, cause)
  set_state(record, lane, 'dead')
  record.cause, record.ended_at, record.due_at = cause, now, nil
  if not lane.tenant then join_incident(record) end
  last_death = last_death or tonumber(call('ZRANGE', key('dead'), -1, -1, 'WITHSCORES')[2]) or 0
  last_death = max(last_death + 1, now * 1000)
  if args.shard then
    -- The clock's microseconds order the deaths of different shards. Each shard uses its own
    -- remainder, so that scores differ between them too.
    last_death = max(last_death, now * 1000 + clock[2] % 1000)
    last_death = last_death + (args.shard - last_death) % args.shard_count
  end
  for _, set in ipairs(dead_letter_keys(record)) do
    call('ZADD', set, last_death, ref_of(record))
  end
  if record.place and not lane.tenant then
    local dead_key = key(ORDERING_DEAD, ordering_id(record))
    call('ZADD', dead_key, record.place, ref_of(record))
    if record.latest_delivered then call('ZADD', dead_key, 'GT', record.latest_delivered, '') end
  end
  count_outcome(lane, 'died')
  count_minute(lane.queue, 'dead', 1)
  if outcome_routes then outcomes().of_delivery('delivery.died', record, lane) end
  promote_next_head(record, lane)
end

-- Ends a delivery as delivered or discarded. A delivered payload stays only if the archive still
-- needs it. If an attempt is in flight, the record stays the head of its ordering key until that
-- lease is released, so that the next record is not sent at the same time.
local function mark_ended(record, lane, state, in_flight)
  set_state(record, lane, state)
  record.ended_at, record.due_at = now, nil
  if record.incident then leave_incident(record) end
  local is_wanted = limits_of(record.lane).keep_payloads
  if is_wanted == nil then is_wanted = archive end
  if record.envelope and record.envelope.keep_payload == false then is_wanted = false end
  if state ~= 'delivered' or not is_wanted or record.copied_to == archive then
    release_body(record)
  end
  if record.job then log_job_ending(record) end
  if is_notice(record) then call('ZADD', key('expiring'), now, ref_of(record)) end
  if record.place and state == 'delivered' then
    local dead_key = key(ORDERING_DEAD, ordering_id(record))
    if call('EXISTS', dead_key) == 1 then call('ZADD', dead_key, 'GT', record.place, '') end
  end
  if outcome_routes and state == 'delivered' then
    outcomes().of_delivery('delivery.succeeded', record, lane)
  end
  if in_flight then
    record.may_have_acted, record.ended_in_flight = true, true
  elseif record.ordering_key then
    promote_next_head(record, lane)
  end
end

-- True if a later record with this dead letter's ordering key has already been delivered.
local function is_overtaken(record)
  local latest = record.place and call('ZSCORE', key(ORDERING_DEAD, ordering_id(record)), '')
  return latest and tonumber(latest) > record.place
end

local function restart_delivery(record, lane, due_at)
  record.replays = (record.replays or 0) + 1
  start_delivery(record, lane, due_at)
end

-- Use this in place of commit() in a script that includes this file. It also makes the per-minute
-- counters expire, after 25 hours.
local function commit_endings(own_queues)
  local is_own_due = commit(own_queues)
  if counter_deltas[minute] then call('EXPIRE', prefix .. minute, '90000') end
  return is_own_due
end
