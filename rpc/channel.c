#include "rpc/channel.h"

static void sent_free(gpointer data) {
    sheaf_outgoing_clear(&((sheaf_sent *)data)->outgoing);
    g_free(data);
}

sheaf_channel *sheaf_channel_new(sheaf_channel_address address, int index, bool delayed) {
    sheaf_channel *channel = g_new(sheaf_channel, 1);
    *channel = (sheaf_channel){
        .address = address,
        .index = index,
        .delayed = delayed,
        .spare = g_ptr_array_new_with_free_func((GDestroyNotify)sheaf_parcel_free),
        .sent = g_ptr_array_new_with_free_func(sent_free),
    };
    sheaf_channel_clear(channel);
    return channel;
}

void sheaf_channel_clear(sheaf_channel *channel) {
    for (int i = 0; i < SHEAF_CHANNEL_WINDOW; i++) {
        g_clear_pointer(&channel->slots[i].parcel, sheaf_parcel_free);
        channel->slots[i].number = -1;
    }
    g_clear_pointer(&channel->taken, sheaf_parcel_free);
    g_ptr_array_set_size(channel->sent, 0);
    channel->forgotten = -1;
}

void sheaf_channel_free(sheaf_channel *channel) {
    sheaf_channel_clear(channel);
    g_ptr_array_unref(channel->spare);
    g_ptr_array_unref(channel->sent);
    g_free(channel);
}

sheaf_parcel *sheaf_channel_parcel(sheaf_channel *channel) {
    return channel->spare->len ? g_ptr_array_steal_index(channel->spare, channel->spare->len - 1)
                               : sheaf_parcel_new();
}

/* A slot keeps its number once it is taken, and the numbers in it only rise. */
void sheaf_channel_put(sheaf_channel *channel, int64_t number, sheaf_parcel *parcel, int copy) {
    sheaf_channel_slot *slot = &channel->slots[number % SHEAF_CHANNEL_WINDOW];
    if (number > slot->number) {
        if (slot->parcel) g_ptr_array_add(channel->spare, sheaf_parcel_empty(slot->parcel));
        *slot = (sheaf_channel_slot){.number = number};
    }
    if (number == slot->number) slot->heard |= 1U << copy;
    if (number == slot->number && !slot->parcel && !slot->is_taken)
        slot->parcel = parcel;
    else if (parcel)
        g_ptr_array_add(channel->spare, sheaf_parcel_empty(parcel));
}

bool sheaf_channel_has(const sheaf_channel *channel, int64_t number, uint32_t copies) {
    if (number < 0) return false;
    const sheaf_channel_slot *slot = &channel->slots[number % SHEAF_CHANNEL_WINDOW];
    return slot->number == number && slot->parcel && (slot->heard & copies) == copies;
}

const sheaf_parcel *sheaf_channel_take(sheaf_channel *channel, int64_t number) {
    g_assert(sheaf_channel_has(channel, number, 0));
    channel->slots[number % SHEAF_CHANNEL_WINDOW].is_taken = true;
    if (channel->taken) g_ptr_array_add(channel->spare, sheaf_parcel_empty(channel->taken));
    channel->takes++;
    channel->taken = g_steal_pointer(&channel->slots[number % SHEAF_CHANNEL_WINDOW].parcel);
    return channel->taken;
}

sheaf_outgoing *sheaf_channel_buffer(sheaf_channel *channel, int64_t number, int kept) {
    sheaf_sent *idle = NULL;
    for (guint i = 0; i < channel->sent->len && !idle; i++) {
        sheaf_sent *sent = channel->sent->pdata[i];
        if (sent->number <= number - kept && !sheaf_outgoing_is_read(&sent->outgoing)) idle = sent;
    }
    if (idle) {
        channel->forgotten = MAX(channel->forgotten, idle->number);
    } else {
        idle = g_new0(sheaf_sent, 1);
        g_ptr_array_add(channel->sent, idle);
    }
    idle->number = number;
    return &idle->outgoing;
}
