/* Between protobuf-c messages and gRPC's buffers. */
#pragma once

#include <glib.h>
#include <grpc/byte_buffer.h>
#include <grpc/grpc.h>
#if __has_include(<grpc/credentials.h>) /* later releases moved these out of grpc_security.h */
#include <grpc/credentials.h>
#endif
#include <protobuf-c/protobuf-c.h>

/* The metadata that carries the job's secret. */
#define SHEAF_GRPC_AUTHORIZATION "authorization"
#define SHEAF_GRPC_BEARER "Bearer "

/* Left alone, gRPC prints each stranger's failed handshake among the job's own messages. This sets
 * GRPC_VERBOSITY unless the user has, so call it before any thread starts. */
void sheaf_grpc_silence(void);

grpc_byte_buffer *sheaf_grpc_pack(const ProtobufCMessage *message);

/* Destroys `buffer`. Gives NULL if that is NULL or holds no such message. */
ProtobufCMessage *sheaf_grpc_unpack(grpc_byte_buffer *buffer,
                                    const ProtobufCMessageDescriptor *type);

grpc_arg sheaf_grpc_option(const char *key, int value);
gpr_timespec sheaf_grpc_deadline(double seconds);

/* Shuts the queue down, drains it and destroys it. */
void sheaf_grpc_queue_free(grpc_completion_queue *queue);
