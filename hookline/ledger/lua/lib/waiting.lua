-- Where a pending record waits: in its lane's fresh or retry set, or in line behind its ordering key.
local function line_of(record) return record.lane .. '|' .. record.ordering_key end
local function set_of(record) return (record.used or 0) > 0 and 'retry' or 'fresh' end

local function put(record, lane)
  local set = set_of(record)
  local cache = set .. '_due'
  call('ZADD', key(set, record.lane), record.due_at, ref_of(record))
  if lane[set] == 0 or (lane[cache] and record.due_at < lane[cache]) then
    lane[cache] = record.due_at
  end
  lane[set] = lane[set] + 1
end

-- Takes a pending record out of wherever it waits. False if it is in flight instead.
local function pull(record, lane)
  if record.in_line then
    record.in_line = nil
    call('ZREM', key('line', line_of(record)), ref_of(record))
    return true
  end
  local set = set_of(record)
  if call('ZREM', key(set, record.lane), ref_of(record)) == 0 then return false end
  lane[set], lane[set .. '_due'] = lane[set] - 1, nil
  return true
end

local function line_up(record)
  record.in_line = true
  call('ZADD', key('line', line_of(record)), record.place, ref_of(record))
end

-- False if it is another's turn. A replayed record takes it from a later one that is not in flight.
local function take_turn(record, lane)
  local line, ref = line_of(record), ref_of(record)
  local holder = call('HGET', key('line_heads'), line)
  if holder and holder ~= ref then
    local head = record.replays and load_ref(holder)
    if not head or head.place < record.place or not pull(head, lane) then return false end
    line_up(head)
    save(head)
  end
  call('HSET', key('line_heads'), line, ref)
  return true
end

-- Makes a record pending, with a whole budget.
local function start(record, lane, due_at)
  set_state(record, lane, 'pending')
  record.due_at, record.started_at, record.used, record.ended_at = due_at, due_at, nil, nil
  if record.ordering_key then
    record.place = record.place or call('HINCRBY', key('totals'), 'places', 1)
    if not take_turn(record, lane) then return line_up(record) end
  end
  put(record, lane)
end

-- If it was this record's turn, gives the turn to the next in line.
local function pass_turn(record, lane)
  if not record.ordering_key then return end
  local line = line_of(record)
  if call('HGET', key('line_heads'), line) ~= ref_of(record) then return end
  local ref = call('ZPOPMIN', key('line', line))[1]
  if not ref then return call('HDEL', key('line_heads'), line) end
  call('HSET', key('line_heads'), line, ref)
  local successor = load_ref(ref)
  successor.in_line, successor.due_at = nil, max(successor.due_at, now)
  successor.started_at = successor.due_at
  put(successor, lane)
  save(successor)
end

-- Queues a record after an attempt: behind any earlier one that was replayed meanwhile.
local function put_back(record, lane)
  local line = record.ordering_key and key('line', line_of(record))
  if not line or call('ZCOUNT', line, '-inf', record.place) == 0 then return put(record, lane) end
  line_up(record)
  pass_turn(record, lane)
end

-- Turns go on from those of forgotten records, so that no lease on one fits its id's next use.
local function admit(record, lane)
  record.v, record.turn, record.created_at = FORMAT, lane.turn or 0, now
  count(record, lane, 'accepted', 1)
  lane.kept, lane.accepted_at = lane.kept + 1, now
end
