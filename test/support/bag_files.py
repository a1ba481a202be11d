"""Bags with chosen contents."""

from rosbags import rosbag2

from head_vision.bags.typestore import typestore


def write(path, records, plugin=rosbag2.StoragePlugin.MCAP, compression=None):
    writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
    if compression:
        writer.set_compression(compression, rosbag2.CompressionFormat.ZSTD)
    with writer:
        kinds = {topic: message.ros_type for topic, _, message in records}
        connections = {
            topic: writer.add_connection(topic, kind, typestore=typestore()) for topic, kind in kinds.items()
        }
        for topic, time, message in records:
            writer.write(connections[topic], time, typestore().serialize_cdr(message, kinds[topic]))
    return path
