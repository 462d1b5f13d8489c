COPY crm.people FROM 'source/crm_people.csv' (FORMAT 'csv', allow_quoted_nulls false, force_not_null 'id', quote '"', delimiter ',', header 1);
COPY crm.tags FROM 'source/crm_tags.csv' (FORMAT 'csv', allow_quoted_nulls false, quote '"', delimiter ',', header 1);
COPY orders FROM 'source/orders.csv' (FORMAT 'csv', allow_quoted_nulls false, force_not_null 'id', quote '"', delimiter ',', header 1);
COPY queue FROM 'source/queue.csv' (FORMAT 'csv', allow_quoted_nulls false, quote '"', delimiter ',', header 1);
COPY stock FROM 'source/stock.csv' (FORMAT 'csv', allow_quoted_nulls false, quote '"', delimiter ',', header 1);
COPY visits FROM 'source/visits.csv' (FORMAT 'csv', allow_quoted_nulls false, quote '"', delimiter ',', header 1);
