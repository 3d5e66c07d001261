{{ config(materialized='view') }}
select cast(created_at as date) as day, sum(amount) as amount from {{ ref('orders') }} group by 1
