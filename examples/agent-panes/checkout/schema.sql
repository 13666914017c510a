create table orders (id bigint primary key, placed timestamptz not null, cents bigint not null);
