-- Marks: what is left of an ended record, so that its id still deduplicates. Needs base, lane and
-- record.
--
-- Marks are spread over many small hashes, the buckets, because Redis packs a hash tightly only
-- while it has at most 128 fields. The number of buckets follows the number of marks by linear
-- hashing, one split or merge at a time. See lib/shrink.lua and sweep_marks.lua.
--
-- A mark's field is the first 96 bits of the SHA-1 of its ref. Its value is:
--
--   6 bytes      When it ended, times 4, plus 1 if it was discarded, plus 2 if it was erased.
--   8 bytes      The start of its payload's digest, or all ones if a filter left it out.
--   MessagePack  Its lane's number in `lane_names` and, if it has a job, its number in `job_names`.

local bucket_count = tonumber(header[3]) or 0

local function power_of_two_up_to(n) return 2 ^ (select(2, math.frexp(n)) - 1) end
local function bucket_key(number) return string.format('%smarks:%d', prefix, number) end

-- The largest power of two up to `bucket_count`, worked out again only when that has passed it.
local half = 0

-- `start` is the number in the first 32 bits of a mark's field.
local function bucket_of(start)
  if bucket_count < half or bucket_count >= 2 * half then
    half = power_of_two_up_to(bucket_count)
  end
  local number = start % (2 * half)
  return number < bucket_count and number or number - half
end

-- Returns the key and the field that hold the ref's mark.
local function place_of_mark(ref)
  local hex = redis.sha1hex(ref)
  local high, low = tonumber(hex:sub(1, 12), 16), tonumber(hex:sub(13, 24), 16)
  return bucket_key(bucket_of((high - high % 65536) / 65536)), struct.pack('>I6I6', high, low)
end

local lane_names = {}

-- Returns the name of the mark's lane and the number of its job, or nil if the mark has expired.
-- The lane's present limits decide that, so a lower retention applies to old marks too.
local function owner_if_live(value)
  local lane_number, job_number = unpack_value(value:sub(15))
  local name = lane_names[lane_number] or call('HGET', key('lane_names'), lane_number)
  lane_names[lane_number] = name
  if name and floor(struct.unpack('>I6', value) / 4) + retention_of(name) > now then
    return name, job_number
  end
end

-- Returns the mark in the shape of a record, or nil.
local function load_mark(ref)
  if bucket_count == 0 then return nil end
  local value = call('HGET', place_of_mark(ref))
  if not value then return nil end
  local lane_name, job_number = owner_if_live(value)
  if not lane_name then return nil end
  local ending, high, low = struct.unpack('>I6I4I4', value)
  local destination, event_id = ref:match('^([^|]*)|(.*)$')
  return {
    is_mark = true, destination = destination, event_id = event_id, lane = lane_name,
    state = ending % 2 == 1 and 'discarded' or 'delivered', erased = ending % 4 >= 2 or nil,
    ended_at = floor(ending / 4), created_at = floor(ending / 4),
    digest = string.format('%08x%08x', high, low), job_number = job_number,
    is_filtered = high == 0xffffffff and low == 0xffffffff or nil,
    job = job_number and call('HGET', key('job_names'), job_number) or nil,
  }
end

-- The first 14 bytes of the record's mark.
local function start_of_mark(record)
  local digest = record.is_filtered and 'ffffffffffffffff' or record.digest
  local ending = record.ended_at * 4 + (record.state == 'discarded' and 1 or 0)
    + (record.erased and 2 or 0)
  return struct.pack('>I6I4I4',
    ending, tonumber(digest:sub(1, 8), 16) or 0, tonumber(digest:sub(9, 16), 16) or 0)
end

-- Returns true if the ref had no mark before. The record may bring its `mark_field` and
-- `mark_start` ready made.
local function write_mark(record, lane_number, job_number, ref)
  local field, bucket = record.mark_field, nil
  if field then
    bucket = bucket_key(bucket_of((struct.unpack('>I4', field))))
  else
    bucket, field = place_of_mark(ref or ref_of(record))
  end
  local value = (record.mark_start or start_of_mark(record))
    .. (job_number and pack(lane_number, job_number) or pack(lane_number))
  return call('HSET', bucket, field, value) == 1
end

local function delete_mark(ref)
  add_to_counter('totals', 'marks', -call('HDEL', place_of_mark(ref)))
end
