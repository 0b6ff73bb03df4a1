#!lua flags=allow-oom
-- Deletes expired marks, a few buckets at a time, and merges buckets that have become sparse.
--
--   args.count  The most buckets to sweep.
--
-- An expired mark is ignored from the moment that it expires, so sweeping only frees memory. It is
-- paced to go round all buckets 20 times in each retention period. When a retention is lowered,
-- configure.lua asks for one round at once, through the field `owed`.
--
-- Replies with 1 if more buckets are due, or else nil.
--include base lane record marks

local ROUNDS_PER_RETENTION, SHORTEST_ROUND = 20, 10000
-- Buckets are merged only when half empty, so that the next split does not undo the merge.
local SPARSE = ${MARKS_PER_BUCKET} / 2

local state = call('HMGET', key('mark_sweep'), 'next', 'at', 'owed')
local round_time = max(limits_of('*').keep / ROUNDS_PER_RETENTION, SHORTEST_ROUND)
local owed = (tonumber(state[3]) or 0) + bucket_count * (now - (state[2] or now)) / round_time
local next_bucket, budget = tonumber(state[1]) or 0, args.count
local mark_count = tonumber(call('HGET', key('totals'), 'marks')) or 0
owed = min(owed, bucket_count)

-- Returns the fields and values of the marks that are left.
local function sweep(number)
  local row, live, expired = call('HGETALL', bucket_key(number)), {}, {}
  for i = 1, #row, 2 do
    if owner_if_live(row[i + 1]) then
      local n = #live
      live[n + 1], live[n + 2] = row[i], row[i + 1]
    else
      expired[#expired + 1] = row[i]
    end
  end
  if #expired > 0 then call('HDEL', bucket_key(number), unpack(expired)) end
  mark_count, budget = mark_count - #expired, budget - 1
  add_to_counter('totals', 'marks', -#expired)
  return live
end

local function is_sparse() return bucket_count > 1 and mark_count < bucket_count * SPARSE end

while budget > 0 and owed >= 1 do
  next_bucket = next_bucket % bucket_count
  sweep(next_bucket)
  next_bucket, owed = next_bucket + 1, owed - 1
end

-- Undoes the latest split.
while budget > 0 and is_sparse() do
  bucket_count = bucket_count - 1
  local target = bucket_count - power_of_two_up_to(bucket_count)
  sweep(target)
  local live = sweep(bucket_count)
  if #live > 0 then call('HSET', bucket_key(target), unpack(live)) end
  call('DEL', bucket_key(bucket_count))
  call('SET', key('mark_buckets'), bucket_count)
end

call('HSET', key('mark_sweep'), 'next', next_bucket, 'at', now, 'owed', owed)
save_counters()
return owed >= 1 or is_sparse()
