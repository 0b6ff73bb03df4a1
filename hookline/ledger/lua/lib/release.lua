-- Ending a lease. It is named "token|lane|turn|ref", and removing that name is the fence:
-- only one caller ever does.

-- Returns the record, its lane, and whether the caller may say what became of the attempt.
local function release(lease)
  local lane_name, turn, ref = lease:match('^[^|]*|([^|]*)|([^|]*)|(.*)$')
  local held = call('ZREM', key('leases'), lease) == 1
  local record = load_ref(ref)
  local lane = (held or record) and lane_of(lane_name)
  if held then
    lane.in_flight, lane.full = lane.in_flight - 1, nil
    if record and record.state ~= 'pending' then pass_turn(record, lane) end
  end
  return record, lane, held and record and record.turn == tonumber(turn)
end

local function spend_attempt(record, lane, outcome)
  tally(lane, outcome.status_class)
  if outcome.outage then
    -- An outage is free, and one entry in the history stands for all of it.
    local last = record.attempts and record.attempts[#record.attempts]
    if last and last.outage then table.remove(record.attempts) end
    return remember(record, outcome, (record.tries or 0) + 1)
  end
  record.tries, record.used = (record.tries or 0) + 1, (record.used or 0) + 1
  remember(record, outcome, record.tries)
end
