# Who has the head. Latched. A lease ends when one with a higher id is published.
uint64 id
string error                # why the lease before it ended: preempted or dropout
string message
