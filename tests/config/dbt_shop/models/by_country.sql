select country, count(*) as orders from {{ ref('orders') }} group by 1
