# Common rules, each made of a general check. Try:
#   ebbline run --config config/recipes --as-of 2025-06-11T06:00:00Z
owners:
  sales: {}

datasets:
  orders:
    file: orders.csv
    owner: sales
    time: created_at
    timezone: Europe/Berlin
    checks:
      known_currency:
        type: valid
        column: currency
        values: [EUR, JPY]
        reason: An amount in an unknown currency cannot be converted.
      right_unit:
        type: valid
        sql: amount <= case currency when 'JPY' then 100000 else 1000 end
        reason: An amount this large is in cents.
      real_customer:
        type: not_null
        column: customer_id
        placeholders: true
        allow: 0.5%
        warn: {allow: 0.1%}
        reason: Every order with a placeholder key joins the same customer.
      key_has_one_namespace:
        type: unique
        columns: [customer_id]
        of: shop
        reason: Two shops number their customers apart, so a shared id merges two people.
      no_test_rows:
        type: valid
        sql: not is_test
        reason: Test orders inflate revenue.
      one_live_version:
        type: unique
        columns: [order_id]
        where: not is_deleted
        reason: Deleted versions may repeat a key, but only one may be live.
      same_day_in_utc:
        type: reconciliation
        against: orders_in_utc
        sum: amount
        by: currency
        count: false
        tolerance: 5%
        reason: Finance counts days in UTC. Orders near midnight move between the two reports.

  orders_in_utc:
    file: orders.csv
    owner: sales
    time: created_at
    checks:
      rows: {type: volume, min: 1, reason: The other side of same_day_in_utc must not be empty.}

  orders_with_customers:
    file: orders_with_customers.csv
    owner: sales
    time: created_at
    timezone: Europe/Berlin
    upstream: [orders]
    checks:
      no_fan_out:
        type: reconciliation
        against: orders
        against_where: not is_deleted
        sum: amount
        by: currency
        key: [order_id]
        reason: A join on a key that is not unique repeats rows, and revenue with them.
      one_row_per_order: {type: unique, columns: [order_id], reason: The join must keep the table's grain.}

  entities:
    file: entities.csv
    owner: sales
    checks:
      no_giant_cluster:
        type: unique
        columns: [entity_id]
        up_to: 20
        reason: A cluster this large has merged strangers through a shared phone or address.
