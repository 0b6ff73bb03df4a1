-- Ending a lease and counting its attempt. Needs base, lane, record and waiting.
--
-- A lease is named "token|lane|revision|ref". Only one caller can remove that name from the
-- `leases` set, so an attempt is counted once even if its worker races with reclaim.lua.

-- It captures the token, the lane, the revision, the ref, and the ref's two parts.
local LEASE_PARTS = '^([^|]*)|([^|]*)|([^|]*)|(([^|]*)|(.*))'
-- The record of the lease being released, and the state in which it is stored.
local released, stored_state
local LEASES_KEY = key('leases')

-- Returns the record, its lane, and whether the lease was still valid: this call removed it, and
-- the record has not changed since it was leased. The lease's token and ref follow.
local function release_lease(lease)
  local token, lane_name, revision, ref, destination, event_id = lease:match(LEASE_PARTS)
  local held = call('ZREM', LEASES_KEY, lease) == 1
  local lane = held and load_lane(lane_name, nil, 1)
  if held then lane.in_flight, lane.full = lane.in_flight - 1, nil end
  local record = load_record(destination, event_id)
  if not record then return end
  lane = lane or load_lane(lane_name)
  released, stored_state = record, record.state
  -- A record that ended during the attempt stayed the head of its ordering key until now.
  if held and record.state ~= 'pending' then promote_next_head(record, lane) end
  return record, lane, held and record.turn == revision + 0, token, ref
end

-- Returns work(argument), which releases `lease`. If that fails, the record is set aside and the
-- result is false. Redis undoes nothing, so an error that ended the script would leave the rest of
-- the batch half recorded.
local function or_set_aside(lease, work, argument)
  released = nil
  local is_done, result = pcall(work, argument)
  if is_done then return result end
  local _, lane_name, _, ref = lease:match(LEASE_PARTS)
  local was_read = type(released) == 'table'
  set_aside(ref, lane_name, result, was_read and not released.has_body)
  if was_read and released.state ~= stored_state then
    pcall(set_state, released, load_lane(lane_name), stored_state)
  end
  return false
end

-- Adds an attempt to the record's history, and charges it to the retry budget.
local function record_attempt(record, lane, outcome, began_at)
  count_outcome(lane, outcome.status_class)
  if outcome.outage or outcome.reason == 'shortage' then
    -- An attempt is not charged during an outage of the target, or if the worker ran short of
    -- resources. Consecutive ones share one history entry, so that they do not push out the others.
    local last = record.attempts and record.attempts[#record.attempts]
    if last and (last.outage or last.reason == 'shortage') then table.remove(record.attempts) end
    return append_attempt(record, outcome, (record.tries or 0) + 1)
  end
  if not record.used and outcome.status_class ~= 'success' then
    record.started_at = deadline_start(record, lane) or began_at
  end
  record.tries, record.used = (record.tries or 0) + 1, (record.used or 0) + 1
  append_attempt(record, outcome, record.tries)
end
